/*
 * The oracle for Flows.java: a JVMTI agent that single-steps each thread that is a Flows.Program,
 * into a file of the thread's name. It also holds that program's native methods.
 */
#include <jvmti.h>
#include <stdio.h>
#include <string.h>

#define UNUSED __attribute__((unused))

static __thread FILE *steps;

static void JNICALL on_step(jvmtiEnv *jvmti, JNIEnv *jni, UNUSED jthread thread, jmethodID method,
                            jlocation bci)
{
    char *name, *signature;
    jclass class;

    (*jvmti)->GetMethodName(jvmti, method, &name, NULL, NULL);
    (*jvmti)->GetMethodDeclaringClass(jvmti, method, &class);
    (*jvmti)->GetClassSignature(jvmti, class, &signature, NULL);
    fprintf(steps, "%.*s.%s@%ld\n", (int)strlen(signature) - 2, signature + 1, name, (long)bci);
    (*jvmti)->Deallocate(jvmti, (void *)name);
    (*jvmti)->Deallocate(jvmti, (void *)signature);
    (*jni)->DeleteLocalRef(jni, class);
}

static void JNICALL on_start(jvmtiEnv *jvmti, JNIEnv *jni, jthread thread)
{
    jvmtiThreadInfo info;
    char *signature;

    if ((*jvmti)->GetClassSignature(jvmti, (*jni)->GetObjectClass(jni, thread), &signature, NULL) ||
        !strstr(signature, "Flows$") || (*jvmti)->GetThreadInfo(jvmti, thread, &info))
        return;
    steps = fopen(info.name, "w");
    (*jvmti)->SetEventNotificationMode(jvmti, JVMTI_ENABLE, JVMTI_EVENT_SINGLE_STEP, thread);
}

JNIEXPORT jint JNICALL Agent_OnLoad(JavaVM *vm, UNUSED char *options, UNUSED void *reserved)
{
    jvmtiEventCallbacks callbacks = {.ThreadStart = on_start, .SingleStep = on_step};
    jvmtiCapabilities capabilities = {.can_generate_single_step_events = 1};
    jvmtiEnv *jvmti;

    return (*vm)->GetEnv(vm, (void **)&jvmti, JVMTI_VERSION_1_2) ||
           (*jvmti)->AddCapabilities(jvmti, &capabilities) ||
           (*jvmti)->SetEventCallbacks(jvmti, &callbacks, sizeof(callbacks)) ||
           (*jvmti)->SetEventNotificationMode(jvmti, JVMTI_ENABLE, JVMTI_EVENT_THREAD_START, NULL);
}

JNIEXPORT void JNICALL Java_Flows_tick(JNIEnv *jni, jclass class);
JNIEXPORT jint JNICALL Java_Flows_throughNative(JNIEnv *jni, jclass class, jint n);

void Java_Flows_tick(UNUSED JNIEnv *jni, UNUSED jclass class)
{
}

jint Java_Flows_throughNative(JNIEnv *jni, jclass class, jint n)
{
    static jmethodID method;

    method = method ? method : (*jni)->GetStaticMethodID(jni, class, "calledBack", "(I)I");
    return (*jni)->CallStaticIntMethod(jni, class, method, n) + 1;
}
